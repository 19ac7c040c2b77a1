#include "init/registers.hpp"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <array>

namespace hutch::init {

Result<Registers> Registers::of(pid_t thread, const Trusted& trusted) {
  Registers registers(thread, trusted);
  TRY(registers.transfer(PTRACE_GETREGSET, NT_PRSTATUS, &registers.values_, sizeof values_));
  return registers;
}

Result<> Registers::store() const {
  return transfer(PTRACE_SETREGSET, NT_PRSTATUS, &values_, sizeof values_);
}

Result<> Registers::transfer(long request, long set, const void* data, std::size_t size) const {
  iovec buffer{const_cast<void*>(data), size};
  return sys::check(trusted_.call(SYS_ptrace, request, static_cast<long>(thread_), set, &buffer),
                    "reach a thread's registers");
}

#ifdef __x86_64__

Result<> Registers::store_as(long number) {
  values_.orig_rax = number;
  return store();
}

unsigned long long& Registers::argument(int index) {
  return *std::array{&values_.rdi, &values_.rsi, &values_.rdx, &values_.r10}.at(index);
}

unsigned long long& Registers::result() { return values_.rax; }

std::uint64_t Registers::stack_pointer() const { return values_.rsp; }

void Registers::repeat_call() { values_.rip -= 2; }

#else

Result<> Registers::store_as(long number) {
  TRY(store());
  const int call = static_cast<int>(number);
  return transfer(PTRACE_SETREGSET, NT_ARM_SYSTEM_CALL, &call, sizeof call);
}

unsigned long long& Registers::argument(int index) { return values_.regs[index]; }

unsigned long long& Registers::result() { return values_.regs[0]; }

std::uint64_t Registers::stack_pointer() const { return values_.sp; }

void Registers::repeat_call() { values_.pc -= 4; }

#endif

}  // namespace hutch::init
