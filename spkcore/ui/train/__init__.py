"""The Train page: training, adapting and managing models."""
