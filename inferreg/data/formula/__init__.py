"""A formula's syntax, its transforms, and the encoding of its terms."""
