# Dependencies run one way: a folder uses only folders above it.
hutch_folder(sys)
hutch_folder(wire USES sys)
hutch_folder(init USES wire)
hutch_folder(filter USES wire)
hutch_folder(shell USES sys)
hutch_folder(policy USES filter)
hutch_folder(audit USES sys LIBRARIES md)
hutch_folder(cgroup USES sys)
hutch_folder(tree USES sys)
hutch_folder(archive USES tree LIBRARIES archive md)
hutch_folder(disk USES tree)

hutch_program(hutch-init init STATIC)

file(GLOB tools CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/share/tools/*.toml)
hutch_embed(hutch_policy tools kTools ${tools})
