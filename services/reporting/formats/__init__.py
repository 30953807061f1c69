"""A finished case in the forms that other systems read. Nothing in here knows a particular exam."""
