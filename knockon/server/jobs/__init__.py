"""Mining and training, each run in a process of its own so that scoring never stalls."""
