"""What people look at: the page kit, the report and the live view."""
