"""What users may ask for. Nothing here loads a numerical library, so that --help is quick."""
