"""The sketchwatch service. Its public surface is the command, the YAML file and HTTP."""
