import json

import numpy as np
import pandas as pd


def test_many_series_are_saved_and_forecast_again(run, iris):
    days = pd.date_range("2024-01-01", periods=45, tz="Asia/Tokyo").repeat(2)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": days, "shop": ["=Kiosk", "Mall"] * 45, "rain": rng.random(90)})
    table["sold"] = np.tile([10, 900], 45) * (2 - table.rain)
    table[:80].to_csv("past.csv", index=False)
    table[80:].drop(columns="sold").to_csv("coming.csv", index=False)
    words = "forecast past.csv --future coming.csv -o f.csv"
    assert "2 series of 'sold'" in run(f"{words} --series shop --save m.wm").stderr
    written = pd.read_csv("f.csv")
    assert written.loc[0, ["shop", "time"]].tolist() == ["'=Kiosk", "2024-02-10 00:00:00+09:00"]
    np.testing.assert_allclose(written.forecast[5:], table.sold[81::2], rtol=0.05)
    again = json.loads(run(f"{words} --using m.wm --save n.wm --json").stdout)
    assert again["series"] == ["=Kiosk"] * 5 + ["Mall"] * 5
    np.testing.assert_allclose(again["values"], written.forecast)
    assert "cannot take a forecast model" in run("predict m.wm past.csv", status=1).stderr
    assert "exists, and is not" in run("fit iris.csv -o m.wm", status=1).stderr
    assert "is an input" in run("forecast past.csv --future f.csv -o f.csv", status=1).stderr
