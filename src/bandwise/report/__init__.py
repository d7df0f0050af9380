"""Figures and HTML pages. They show results and compute none."""
