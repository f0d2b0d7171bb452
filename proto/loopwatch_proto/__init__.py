"""Code generated from the .proto files beside it, by `make proto`. Not a public API."""
