#pragma once

#include "front/args/parser.hpp"

/// The verbs of the `hutch` program.
namespace hutch::cli {

using namespace args;

void define_run(Parser parser);
void define_shell(Parser parser);
void define_python(Parser parser);
void define_learn(Parser parser);
void define_session(Parser parser);
void define_jobs(Parser session);
void define_history(Parser session);
void define_forward(Parser session);
void define_denial(Parser session);
void define_image(Parser parser);
void define_upload(Parser parser);
void define_files(Parser parser);
void define_policy(Parser parser);
void define_audit(Parser parser);
void define_doctor(Parser parser);
void define_verify(Parser parser);
void define_setup(Parser parser);
void define_mcp(Parser parser);

}  // namespace hutch::cli
