"""The DAG files, shipped as a package so that an installed ntl can find them."""
