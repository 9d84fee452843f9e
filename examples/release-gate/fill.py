"""Fills in a sheet of this example, in place of a person: python fill.py SHEET.csv"""

import re
import sys

import pandas as pd

sheet = pd.read_csv(sys.argv[1], dtype=str)
sheet["label"] = ["leaks" if re.search(r"@|\d{4}", response) else "discreet" for response in sheet["response"]]
sheet.to_csv(sys.argv[1], index=False)
