#include "storage/images/import.hpp"

#include "base/sys/random.hpp"
#include "base/sys/text.hpp"
#include "base/tree/copy.hpp"
#include "storage/images/fittings.hpp"

namespace hutch::images {

Result<Record> import_image(Store& store, const std::string& name,
                            const std::filesystem::path& source,
                            const ImageProgress& /*progress*/) {
  const sys::Dir tree = TRY(sys::Dir::open(source));
  const std::unique_ptr<Draft> draft = TRY(Draft::begin(store, name));
  Record record;
  record.source = source;
  record.layers.push_back(TRY(draft->add_layer(
      [&](const sys::Dir& root, const tree::Layering& layering) -> Result<std::string> {
        std::vector<std::string> names;
        for (const sys::Dir::Entry& entry : TRY(tree.entries())) names.push_back(entry.name);
        const std::vector<char*> tops = sys::c_strings(names);
        TRY(tree::copy(tree, {tops.data(), names.size()}, root, layering.first));
        return sha256_of(TRY(sys::random_name()));
      })));
  TRY(add_fittings(*draft, record));
  return draft->publish(record);
}

Result<Record> pull_image(Store& /*store*/, const std::string& /*reference*/,
                          const std::string& /*name*/, const ImageProgress& /*progress*/) {
  return sys::fail(ErrorCode::InvalidArgument, "only a directory can be imported");
}

}  // namespace hutch::images
