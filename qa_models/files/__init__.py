"""Reading and writing: whole files, the machine's cache, text, YAML and the Hub."""
