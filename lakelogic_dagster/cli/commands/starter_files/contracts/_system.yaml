# Defaults for every contract in this folder and below it.
schedule: "0 6 * * *"
