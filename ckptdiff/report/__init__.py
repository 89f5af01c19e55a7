"""Results for people: text, plots and the HTML report. The numbers come from SQL."""
