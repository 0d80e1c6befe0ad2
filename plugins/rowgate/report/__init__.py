"""What people see of a run: the rejected rows, the page, the workbook and the mail."""
