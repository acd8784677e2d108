"""The process in which users' checks run. It imports only the standard library, so that it starts quickly."""
