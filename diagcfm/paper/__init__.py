"""The paper's baselines, recipes and experiments. Nothing else in diagcfm imports this, but its command.

De Campos, Krebs and Gottschalk, "Generative Inverse Design with Abstention via Diagonal Flow Matching".
Letters and numbers such as F.2 are its sections.
"""
