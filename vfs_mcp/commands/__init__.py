"""The operator's own CLI tools, run in a sandbox. What they leave in /thread becomes resources."""
