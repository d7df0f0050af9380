"""Running a list of plain tasks in this process, in local processes or on a Dask cluster."""
