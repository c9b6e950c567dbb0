"""Images and documents as rows: one to a file, with a folder for each class, or MNIST's format."""
