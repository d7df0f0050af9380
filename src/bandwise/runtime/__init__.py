"""The model file, prediction and the line sorter."""
