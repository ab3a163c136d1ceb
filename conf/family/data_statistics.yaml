# A statistic of rows of the Iris table, or of your CSV.
kind: data_statistics
