"""`widemargin libsvm`: svm-train, svm-predict and svm-scale, with their own flags and output."""
