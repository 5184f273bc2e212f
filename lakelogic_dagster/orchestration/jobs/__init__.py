"""The jobs that people launch to operate a lake."""
