"""The test suite. As a package, it cannot be shadowed by an installed one of the same name."""
