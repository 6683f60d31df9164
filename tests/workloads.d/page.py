"""A Streamlit page. With ?seconds=N, its run computes for that long."""

import time

import streamlit

streamlit.write("The page is up.")
end = time.monotonic() + int(streamlit.query_params.get("seconds", 0))
while time.monotonic() < end:
    sum(range(100_000))
streamlit.write("The run has finished.")
