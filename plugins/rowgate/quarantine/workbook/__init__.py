"""The workbook of rejected rows: writing it, and taking it back with corrections."""
