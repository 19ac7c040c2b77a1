# Reproject a point and a raster with GDAL.
# needs: gdal-bin
set -euo pipefail
echo '{"type":"Point","coordinates":[10.75,59.91]}' >city.geojson
ogr2ogr -t_srs EPSG:32632 city.gpkg city.geojson
ogr2ogr -f CSV -lco GEOMETRY=AS_XY /vsistdout/ city.gpkg
gdal_create -q -outsize 20 20 -burn 7 -a_srs EPSG:4326 -a_ullr 10 60 11 59 flat.tif
gdalwarp -q -t_srs EPSG:3857 flat.tif warped.tif
gdalinfo -checksum warped.tif
