"""The features of a learnt kernel, which are fitted with the help of the target."""
