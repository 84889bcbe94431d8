"""`sketchwatch demo`: the real service on an embedded broker, with made-up traffic."""
