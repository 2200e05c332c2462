"""The operations of the `ntl` command and the page that are in no DAG."""
