#include "session/command_table.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace hutch::session {

Result<sys::Fd> CommandTable::make_file() {
  sys::Fd file = TRY(sys::Fd::adopt(memfd_create("commands", MFD_CLOEXEC), "make a memory file"));
  TRY(sys::check(ftruncate(file.get(), sizeof(Slots)), "make a table of commands"));
  return file;
}

Result<CommandTable> CommandTable::open(const sys::Fd& file) {
  void* memory = mmap(nullptr, sizeof(Slots), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return sys::fail_errno("map a table of commands");
  CommandTable table;
  table.slots_.reset(static_cast<Slots*>(memory));
  return table;
}

void CommandTable::Unmap::operator()(Slots* slots) const { munmap(slots, sizeof(Slots)); }

CommandTable::Entry CommandTable::add(std::uint64_t record) const {
  if (!slots_) return nullptr;
  for (Slot& slot : *slots_) {
    if (std::uint64_t empty = 0; slot.compare_exchange_strong(empty, record)) return Entry(&slot);
  }
  return nullptr;
}

std::vector<std::uint64_t> CommandTable::records() const {
  std::vector<std::uint64_t> records;
  if (!slots_) return records;
  for (const Slot& slot : *slots_) {
    if (const std::uint64_t record = slot.load()) records.push_back(record);
  }
  return records;
}

}  // namespace hutch::session
