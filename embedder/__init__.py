"""H²TNE: a temporal graph, incremental walks and Poincaré training, over integer ids."""
