# Use PHP's XML, multibyte and SQLite extensions, and list the extensions and settings in force.
# needs: php-cli php-xml php-mbstring php-sqlite3
# quick
set -euo pipefail
php -m
php <<'PHP'
<?php
$city = simplexml_load_string('<order city="münchen"/>')['city'];
$database = new PDO('sqlite::memory:');
echo mb_strtoupper($city), ' ', $database->query('SELECT 6 * 9')->fetchColumn(), "\n";
echo php_ini_loaded_file(), ' ', ini_get('memory_limit'), ' ', date_default_timezone_get(), "\n";
PHP
# shellcheck disable=SC2016 # it is PHP
php -r '$started = session_start(); var_dump($started, $started && session_destroy());'
