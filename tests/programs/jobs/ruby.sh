# Build a gem, install it for the user and load it.
# needs: ruby
set -euo pipefail
mkdir lib
echo 'def tally(words) = words.tally' >lib/tally.rb
cat >tally.gemspec <<'RUBY'
Gem::Specification.new("tally", "1.0") do |gem|
  gem.summary = "Counts words"
  gem.authors = ["Clerk"]
  gem.files = ["lib/tally.rb"]
end
RUBY
gem build --silent tally.gemspec
gem install --silent --local --user-install --no-document tally-1.0.gem
ruby -rtally -ryaml -ropenssl -e 'puts tally(%w[é b é]).to_yaml, OpenSSL::Digest.hexdigest("SHA256", "a")'
gem list --local
