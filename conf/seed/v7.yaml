# The seed of holdout_v7.
value: 20261225
