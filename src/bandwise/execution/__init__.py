"""Running tasks inline, in threads, in processes or on Dask; the journal; the cache of compiled code."""
