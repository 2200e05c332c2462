"""Array types, JIT compilation, threading, timestamps, hashing, top-k selection and CSR operations."""
