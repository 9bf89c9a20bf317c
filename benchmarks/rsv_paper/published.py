"""Accuracies in percent, as published in the RS&V paper."""

ATTACKS = ("ga", "pwws", "pso", "textfooler", "hla")

# Table 2: clean, each of ATTACKS under SAE, then the average accuracy and the average F1.
_TABLE_2_TEXT = """
ag-news cnn none 92.1 43.6 37.1 36.4 24.8 41.9 36.8 -
ag-news cnn disp 91.6 77.3 76.5 78.0 69.0 79.2 76.0 84.2
ag-news cnn fgws 91.3 76.2 75.8 76.2 77.5 80.0 77.1 84.4
ag-news cnn rsv 91.3 84.1 85.1 86.8 86.0 88.1 86.0 93.2
ag-news bert none 94.9 68.5 74.9 59.2 61.3 62.0 65.2 -
ag-news bert disp 94.5 85.3 85.2 83.8 83.0 85.6 84.6 78.9
ag-news bert fgws 94.6 87.2 88.8 87.7 89.2 89.1 88.4 87.1
ag-news bert rsv 94.6 90.5 91.3 91.7 92.5 92.3 92.8 92.1
ag-news roberta none 93.5 71.9 78.7 66.8 74.6 68.8 72.2 -
ag-news roberta disp 93.4 84.8 84.8 85.9 82.8 86.8 85.0 75.7
ag-news roberta fgws 93.1 86.2 87.2 87.0 88.5 88.3 87.4 83.1
ag-news roberta rsv 93.4 89.6 90.3 91.5 91.2 91.5 90.8 91.6
imdb cnn none 87.2 6.2 1.5 2.7 0.6 17.4 5.7 -
imdb cnn disp 87.2 48.8 43.1 53.3 39.3 62.0 49.3 69.2
imdb cnn fgws 86.5 64.7 64.7 69.7 72.6 72.8 68.9 86.3
imdb cnn rsv 86.3 79.6 80.2 80.9 79.2 81.7 80.3 94.5
imdb bert none 91.9 15.4 26.7 5.6 9.5 15.7 14.6 -
imdb bert disp 91.8 64.3 63.7 68.7 62.0 74.5 66.6 79.6
imdb bert fgws 92.5 80.6 79.5 82.0 83.0 84.8 82.0 91.8
imdb bert rsv 92.1 87.8 88.2 88.5 89.1 89.9 88.7 96.5
imdb roberta none 94.2 18.3 29.9 7.0 34.3 21.8 22.3 -
imdb roberta disp 93.9 66.3 64.1 67.4 68.7 76.7 68.6 77.7
imdb roberta fgws 94.4 81.0 82.0 83.2 86.6 85.7 83.7 91.6
imdb roberta rsv 94.6 89.4 88.8 91.0 91.4 90.8 90.3 96.3
yahoo-answers cnn none 69.5 4.7 5.6 2.6 3.9 4.3 4.2 -
yahoo-answers cnn disp 69.8 37.4 35.6 39.3 35.9 45.0 38.6 68.9
yahoo-answers cnn fgws 68.0 49.7 48.2 49.4 40.6 39.9 45.6 78.6
yahoo-answers cnn rsv 69.3 63.0 62.1 63.2 61.6 62.6 62.5 92.8
yahoo-answers bert none 76.7 13.8 25.6 8.9 17.9 11.5 15.5 -
yahoo-answers bert disp 76.7 50.0 50.5 53.8 51.7 56.0 52.4 76.0
yahoo-answers bert fgws 75.7 62.2 62.7 62.4 66.0 65.5 63.8 88.8
yahoo-answers bert rsv 75.8 67.4 68.7 69.7 71.6 70.0 69.5 93.0
yahoo-answers roberta none 74.7 19.8 33.7 15.2 41.7 19.6 26.0 -
yahoo-answers roberta disp 74.7 48.0 50.4 50.9 53.7 55.2 51.7 68.3
yahoo-answers roberta fgws 74.8 62.3 64.9 63.3 67.2 65.7 64.7 87.7
yahoo-answers roberta rsv 76.0 66.4 66.8 68.1 68.3 68.7 67.7 89.8
"""

TABLE_2 = {
    (dataset, victim, defense): dict(zip(("clean", *ATTACKS, "mean", "f1"), values, strict=True))
    for dataset, victim, defense, *values in map(str.split, _TABLE_2_TEXT.strip().splitlines())
}

# Table 4: TAE against the Word-CNN on AG's News.
TABLE_4 = {
    defense: dict(zip(ATTACKS, values.split(), strict=True))
    for defense, values in {
        "none": "43.6 37.1 36.4 34.8 41.9",
        "fgws": "48.3 45.4 42.7 50.7 50.9",
        "rsv": "83.3 81.4 84.8 85.0 89.4",
    }.items()
}
