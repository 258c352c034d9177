name: word-count
sources:
  words:
    file: { path: words.csv }
    schema: { word: string }
computations:
  counts:
    from: words
    key: [word]
    function: word_count
    outputs:
      main: { word: string, count: uint64 }
sinks:
  screen:
    from: counts
    stdout: {}
