"""The classic play-tennis table, and the rules that ID3 finds in it."""

ATTRIBUTES = ["outlook", "temperature", "humidity", "windy"]
_TABLE = """
sunny,24,70,no,yes      sunny,27,90,yes,no      sunny,30,85,no,no       sunny,22,95,no,no   sunny,20,70,no,yes
overcast,22,90,yes,yes  overcast,28,75,no,yes   overcast,18,65,yes,yes  overcast,28,75,no,yes
rain,21,80,yes,no       rain,18,70,yes,no       rain,24,80,no,yes       rain,20,80,no,yes   rain,21,96,no,yes
"""
_CASES = [line.split(",") for line in _TABLE.split()]
ROWS = [[outlook, int(temperature), int(humidity), windy] for outlook, temperature, humidity, windy, _ in _CASES]
LABELS = [case[-1] for case in _CASES]
RULES = [
    "if outlook = overcast then yes (cases: 4, errors: 0)",
    "if outlook = rain and windy = no then yes (cases: 3, errors: 0)",
    "if outlook = rain and windy = yes then no (cases: 2, errors: 0)",
    "if outlook = sunny and humidity <= 77.5 then yes (cases: 2, errors: 0)",
    "if outlook = sunny and humidity > 77.5 then no (cases: 3, errors: 0)",
]
