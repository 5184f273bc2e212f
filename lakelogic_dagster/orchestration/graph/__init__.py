"""The asset graph: specs and jobs, made from contracts alone."""
