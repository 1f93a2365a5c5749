"""Back ends and whole models: recipes, training, adaptation and inference."""
