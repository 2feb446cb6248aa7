"""Solutions and decompositions of the penalised normal equations."""
