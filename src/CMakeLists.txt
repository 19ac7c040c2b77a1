# Dependencies run one way: a folder uses only folders above it.
hutch_folder(sys)
hutch_folder(disk USES sys)
