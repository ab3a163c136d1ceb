# Word problems with one exact number.
kind: arithmetic
