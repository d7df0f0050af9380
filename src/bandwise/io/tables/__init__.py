"""Text files and workbooks, as people and instruments save them."""
