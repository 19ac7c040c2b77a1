# Dependencies run one way: a folder uses only folders above it.
hutch_folder(sys)
hutch_folder(audit USES sys LIBRARIES md)
hutch_folder(disk USES sys)
