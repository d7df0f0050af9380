"""Ridge regression on views of spectra, with held-out predictions in closed form. It knows no classes."""
