"""What the tests share. tests/README.md shows how it is used."""
