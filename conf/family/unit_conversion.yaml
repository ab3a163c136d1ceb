# Conversions, right within a relative 1e-6.
kind: unit_conversion
